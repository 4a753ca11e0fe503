import pytest

pytestmark = [pytest.mark.asyncio(loop_scope="package"), pytest.mark.xdist_group("console")]


async def test_the_console_needs_no_key_and_has_a_strict_policy_that_the_api_docs_do_not(site):
    anyone = await site.client_with(None)
    for path, media_type in (("/", "text/html"), ("/console/main.js", "text/javascript")):
        response = await anyone.get(path)
        policy = response.headers["content-security-policy"]
        assert (response.status, response.headers["content-type"]) == (200, f"{media_type}; charset=utf-8")
        assert "default-src 'none'" in policy and "trusted-types 'none'" in policy and "unsafe" not in policy
    docs = await anyone.get("/docs")
    assert docs.status == 200 and "content-security-policy" not in docs.headers
    for path in ("/console/missing.js", "/console/..%2F__init__.py", "/console/"):
        assert (await anyone.get(path)).json["error"]["code"] == "not_found"


async def test_a_browser_must_ask_again_and_gets_only_a_file_that_differs(admin):
    headers = (await admin.get("/console/main.js")).headers
    assert headers["cache-control"] == "no-cache"
    cached = {"if-none-match": f"W/{headers['etag']}"}  # A proxy that compresses weakens the tag.
    assert (await admin.request("GET", "/console/main.js", headers=cached)).status == 304
    assert (await admin.request("GET", "/console/shell.js", headers=cached)).status == 200
