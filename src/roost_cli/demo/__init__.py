"""The bank demo that `roost dev` serves when it is given no app."""

APP = "roost_cli.demo.payments"
QUESTION = "Why is payment P-1042 held?"
FOLDER_VARIABLE = "ROOST_DEMO_DIR"
