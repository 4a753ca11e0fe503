# The app and the scripted model, on top of Roost's image. Another EDITION gives other instructions.
ARG ROOST=roost:local
FROM ${ROOST}
COPY app.py .
COPY outside outside
ARG EDITION=1
ENV LOADTEST_EDITION=${EDITION}
