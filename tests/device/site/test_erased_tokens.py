"""An erasure at one door withdraws that person's console token at the other doors."""


def test_sync_after_an_erasure_elsewhere_withdraws_the_token(site, frames):
    front, back = site.create_doors("front", "back")
    front.run("enroll", "Rita Moreno", frames.member)
    back.run("token", "--add", "Rita Moreno")
    front.run("people", "remove", "Rita Moreno")
    assert "token" in back.run("site", "sync").output
    assert back.run("token", "--list").stdout == ""
    assert "Moreno" not in back.run("events").stdout
