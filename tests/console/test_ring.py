import pytest
from playwright.async_api import expect

pytestmark = [pytest.mark.chromium, pytest.mark.asyncio(loop_scope="package"), pytest.mark.xdist_group("console")]


async def test_a_drained_worker_leaves_the_ring_and_the_timeline_shows_the_move(site, page, visit, admin):
    waiting = await admin.send("s", 'call release {"payment": "P-1"}', agent="bank", user="alice")
    leaving = waiting.headers["roost-worker"]
    operator = await site.client(None, "operator")
    shares = {w["name"]: w["share"]["bank"] for w in (await operator.get("/v1/cluster")).ok()["workers"]}
    [staying] = set(shares) - {leaving}

    await visit("ring", operator)
    await expect(page.locator(".worker-share")).to_have_text([f"{share:.1%}" for share in shares.values()])
    drawn = await page.locator(".arc").evaluate_all("arcs => arcs.map((arc) => parseFloat(arc.style.strokeDasharray))")
    assert drawn == pytest.approx(list(shares.values()), abs=1e-4)

    await page.get_by_role("button", name=f"Drain {leaving}").click()
    await page.get_by_role("dialog").get_by_role("button", name="Drain").click()
    await expect(page.locator(".workers li", has_text=leaving)).to_contain_text("Draining")
    await expect(page.get_by_role("img", name=f"The ring of bank: {staying} 100.0%", exact=True)).to_be_visible()

    [process] = [worker for worker in site.cluster.workers if worker.name == leaving]
    assert await process.stop() == 0
    await expect(page.locator(".changes span")).to_have_text([f"{leaving} has gone", f"{leaving} began to drain"])

    await admin.post(f"/v1/decisions/{waiting.json['decisions'][0]['id']}", {"answer": "approve", "user": "bob"})
    await visit("timeline/s")
    await expect(page.locator(".step.moved")).to_contain_text(f"Moved from {leaving} to {staying}")
    await expect(page.locator(".decision-step")).to_contain_text("Approved by bob")
