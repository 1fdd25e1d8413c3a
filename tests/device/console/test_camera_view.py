"""The installer's live view in the console."""

from playwright.sync_api import expect


def test_camera_view_shows_figures_and_releases_camera_when_stopped(console, open_tab, frames):
    console.camera.set(scene=frames.point_source)
    start_count = len(console.daemon.get_events("started"))
    tab = open_tab(console, "Health")
    tab.click_button("Start the live view")
    expect(tab["#camera-view"]).to_contain_text("point source")
    expect(tab["#camera-view"]).to_contain_text("dB (best so far")
    expect(tab["#camera-view img"]).to_be_visible()
    expect(tab["#findings"]).to_contain_text("The live view is using the camera")
    tab.click_button("Stop the live view")
    console.daemon.wait_for_event("started", start_count + 1)
