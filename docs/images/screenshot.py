"""Makes report.png from the demo's page: `python -m docs.images.screenshot`."""

import base64
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.report.browser import chromium

WIDTH = 910
"""About as wide as a README is shown, so that the text keeps its size."""
VIEWS = {
    "light": ("", "#grid a", 290),
    "dark": ("#task=gravity&run=search-baseline/arc&beside=random-baseline/arc", ".cross", 470),
}

with tempfile.TemporaryDirectory() as folder, chromium() as browser:
    subprocess.run([sys.executable, "-m", "proctor", "demo", "--output", folder], check=True)
    images = ""
    for scheme, (place, ready, height) in VIEWS.items():
        size = {"width": WIDTH, "height": height}
        page = browser.new_page(color_scheme=scheme, viewport=size, device_scale_factor=2)
        page.goto(Path(folder, "report.html").as_uri() + place)
        page.wait_for_selector(ready)
        page.evaluate("document.activeElement.blur()")
        images += f'<img src="data:;base64,{base64.b64encode(page.screenshot()).decode()}">'
    page = browser.new_page(viewport={"width": 2 * WIDTH, "height": 1})
    page.set_content(f'<body style="margin: 0; display: grid">{images}')
    page.screenshot(path=Path(__file__).with_name("report.png"), full_page=True)
