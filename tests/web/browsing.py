"""Drives Chromium as a person would who is not the cluster's owner."""

import os
import shlex
import shutil
from pathlib import Path

from playwright.sync_api import expect

from harness import Client, as_user

WIDTHS = (390, 960, 1440)
expect.set_options(timeout=30_000)


def launch(playwright, folder, prefix=()):
    """As `nobody`, since the manager's own user needs no token."""
    words = [*prefix, *as_user()]
    script = folder / "chromium"
    script.write_text(f"""#!/bin/sh
for flag; do case $flag in --user-data-dir=*) export HOME="${{flag#*=}}";; esac; done
chown nobody "$HOME"
exec {shlex.join([*words, shutil.which("chromium")])} "$@"
""")
    script.chmod(0o755)
    return playwright.chromium.launch(executable_path=script)


def user(owner, name, *flags):
    secret = owner.creel("token", "create", name, *flags).stdout.strip()
    return Client(owner.env | {"CREEL_TOKEN": secret}, owner.prefix)


def sign_in(page, client):
    page.get_by_label("Token").fill(client.env["CREEL_TOKEN"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def visit(page, client, view=""):
    page.goto(f"{client.env['CREEL_URL']}/#/{view}")
    sign_in(page, client)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def confirm(page, verb, **fields):
    page.get_by_role("button", name=verb).click()
    for label, text in fields.items():
        page.get_by_role("dialog").get_by_label(label.replace("_", " ")).fill(text)
    page.get_by_role("dialog").get_by_role("button", name=verb).click()


def look(page, name):
    """At no width does anything stick out of the window, or a column out of its table."""
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (name, width)
        cut_off = "tables => tables.filter((it) => it.scrollWidth > it.clientWidth).length"
        assert not page.locator(".scrolls").evaluate_all(cut_off), (name, width)
        if folder := os.environ.get("SCREENSHOTS"):
            for theme in ("dark", "light"):
                page.emulate_media(color_scheme=theme)
                page.screenshot(path=Path(folder, f"{name}-{width}-{theme}.png"), full_page=True)
