import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import time

import pytest

from pynq_cpsos.dsm.settings import Settings
from tests.support import ROOT

pytest.importorskip("ipywidgets")

from pynq_cpsos.dsm.app.widget import LiveMonitor

PATIENCE_S = 300  # a first run compiles


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_file_plays_to_its_end_with_the_sliders_thresholds(short_clip):
    live = LiveMonitor(short_clip)
    blank = live.picture.value
    live.sliders["eyes_shut_below"].value = 0.6
    live.start_button.click()
    assert live.wait(PATIENCE_S)
    assert live.status.value == "Finished short.mp4."
    assert (live.state.frame, live.settings.eyes_shut_below) == (89, 0.6)
    assert [event.kind for event in live.events] == ["blink", "blink"]
    assert live.picture.value != blank
    assert not live.start_button.disabled


def test_running_the_cell_again_takes_over_the_camera(camera, opening):
    camera.plug_in(itertools.cycle(opening), fps=25)
    first = LiveMonitor(0).start()
    wait_until(lambda: first.state)
    LiveMonitor()
    third = LiveMonitor(0).start()
    wait_until(lambda: third.state or "Error" in third.status.value)
    assert (first.status.value, third.state is None) == ("Stopped.", False)
    third.stop_button.click()
    assert third.wait(PATIENCE_S)
    assert not camera.held


def test_an_error_is_shown_as_text(tmp_path):
    live = LiveMonitor(tmp_path / "<img src=x>.mp4").start()
    assert live.wait(PATIENCE_S)
    assert "&lt;img src=x&gt;.mp4: No such file" in live.status.value


@pytest.fixture
def jupyterlab(tmp_path):
    """The notebook's address, on a server of our own on loopback."""
    pytest.importorskip("jupyterlab")
    shutil.copy(ROOT / "notebooks/02_driver_monitor.ipynb", tmp_path)
    folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    token = secrets.token_hex()
    environment = {**os.environ, **dict.fromkeys(folders, str(tmp_path / ".jupyter")), "JUPYTER_TOKEN": token}
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        try:
            record = tmp_path / f".jupyter/jpserver-{server.pid}.json"
            wait_until(lambda: server.poll() is not None or (record.exists() and record.stat().st_size))
            yield f"{json.loads(record.read_text())['url']}lab/tree/02_driver_monitor.ipynb?token={token}"
        finally:
            server.terminate()


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("chromium") is None, reason="chromium is not installed")
def test_the_notebook_in_jupyterlab(jupyterlab, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    expect = playwright.expect
    expect.set_options(timeout=1000 * PATIENCE_S)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1500, "height": 1200})
        page.set_default_timeout(1000 * PATIENCE_S)
        page.goto(jupyterlab)
        expect(page.locator("#jp-main-statusbar")).to_contain_text("(ipykernel) | Idle")
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu [data-command='runmenu:run-all']").click()

        picture, controls = page.locator("img.widget-image"), page.locator(".widget-vbox")
        start, stop = (controls.get_by_role("button", name=name) for name in ("Start", "Stop"))
        expect(controls).to_contain_text("synthetic clip:")
        expect(picture).not_to_have_attribute("src", picture.get_attribute("src"))
        expect(controls).to_contain_text("blink")
        stop.click()
        expect(controls).to_contain_text("Stopped.")

        slider = controls.locator(".widget-slider", has_text="Yawn above")
        slider.locator(".noUi-handle").press("ArrowRight")
        moved_to = float(slider.locator(".widget-readout").inner_text())
        start.click()
        expect(stop).to_be_enabled()
        expect(controls).to_contain_text("yawn")
        page.screenshot(path=tmp_path / "jupyterlab.png")

        # The kernel answers while the video plays, and it has the slider's value.
        page.locator(".jp-Notebook-footer").click()
        page.locator(".jp-CodeCell .cm-content").last.fill(
            "print(f'now {live.settings.yawn_above:.2f}', live)"
        )
        page.keyboard.press("Control+Enter")
        answer = f"now {moved_to:.2f} LiveMonitor(synthetic clip, running)"
        expect(page.locator(".jp-OutputArea").last).to_contain_text(answer)
        assert moved_to == pytest.approx(Settings().yawn_above + 0.01)
        assert (
            page.locator("[data-mime-type='application/vnd.jupyter.stderr']", has_text="Traceback").count()
            == 0
        )
