"""What a real Jupyter kernel sends to the browser."""

import re
import xml.etree.ElementTree as ElementTree

import pytest

pytestmark = pytest.mark.slow

SETUP = """
import kaiki
table = {"<面積>": [1, 2, 3, 4, 5, 6], "g": list("ababab"), "y": [4.2, 7.1, 7.3, 8.3, 8.2, 9.9]}
small = kaiki.fit(table, "y ~ `<面積>`")
model = kaiki.fit(table, "y ~ `<面積>`", solver=kaiki.GradientDescent([0.01, 0.1], steps=20))
"""
TABLES = {
    "model": "<面積>",
    "model.descent": "The best of these rates is 0.1.",
    "kaiki.minimize('(x - 1)^2', 3, 0.3, 4)": "1.0512",
    "kaiki.fit_groups(table, 'y ~ `<面積>`', by='g')": "2 groups of 6 rows",
    "small.diagnose(table)": "Cook",
    "kaiki.compare(small, kaiki.fit(table, 'y'))": "Adding",
}
PICTURES = {
    "model.plot(table)": "<面積>",
    "model.descent.plot()": "Rate 0.01",
    "kaiki.minimize(lambda x: x**2, 3, 0.3).plot()": "Lowest minimum found",
}


def test_results_show_as_tables_and_pictures_as_svg(tmp_path, monkeypatch):
    """One test, because a kernel takes seconds to start."""
    manager_module = pytest.importorskip("jupyter_client.manager")
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    manager, client = manager_module.start_new_kernel()

    def show(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        outputs = [each for each in messages if each["msg_type"] not in ("status", "execute_input")]
        assert [each["msg_type"] for each in outputs] == ["execute_result"], code
        return outputs[0]["content"]["data"]

    try:
        show(f"{SETUP}\n1")
        tables = {code: show(code)["text/html"] for code in TABLES}
        pictures = {code: show(code) for code in PICTURES}
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)

    for code, html in tables.items():
        page = ElementTree.fromstring(html)
        assert page.find(".//table") is not None, code
        assert TABLES[code] in "".join(page.itertext())
    ids = []
    for code, forms in pictures.items():
        assert set(forms) == {"text/plain", "image/svg+xml"}
        svg = forms["image/svg+xml"]
        assert PICTURES[code] in ElementTree.fromstring(svg).itertext()
        own_ids = re.findall(r' id="(.*?)"', svg)
        assert set(re.findall(r"url\(#(.*?)\)", svg)) == set(own_ids)
        ids += own_ids
    assert len(set(ids)) == len(ids) > 0
