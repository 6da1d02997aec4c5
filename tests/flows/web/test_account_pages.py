"""The admin's and the statistician's forms, in a real browser."""

import pytest
from playwright.sync_api import expect

from flows.stages.run import run_study
from tests.flows.service.lab import PASSWORD, small_study


@pytest.fixture
def served(on_loopback, tmp_path):
    study = small_study(tmp_path / "study")
    run_study(study.root, "behaviour")
    served = on_loopback(study)
    served.accounts.set_user("other", "statistician", PASSWORD)
    return served


def admin_page(served):
    page = served.page("admin")
    page.goto("/admin")
    return page


def press(page, button):
    page.locator("tr", has_text="other").get_by_role("button", name=button, exact=True).click()


def test_a_new_password_is_asked_about_and_outlasts_reload_and_back(served):
    page = admin_page(served)
    press(page, "New password")
    expect(page.locator("h1")).to_have_text("Give other a new password?")
    assert served.accounts.check_password("other", PASSWORD, "here")
    page.get_by_role("button", name="New password").click()
    password = page.inner_text("#password")
    page.reload()
    page.go_back()
    page.go_forward()
    assert page.inner_text("#password") == password
    assert served.accounts.check_password("other", password, "here")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_stale_page_does_not_bring_back_a_removed_account(served):
    stale, page = admin_page(served), admin_page(served)
    press(page, "Remove")
    assert served.accounts.find("other")
    page.get_by_role("button", name="Remove").click()
    expect(page.locator(".accepted")).to_contain_text("is removed")
    press(stale, "New password")
    expect(stale.get_by_role("alert")).to_have_text("There is no longer an account other.")
    assert served.accounts.find("other") is None


def test_a_role_can_be_changed(served):
    page = admin_page(served)
    page.get_by_label("The role of other").select_option("technician")
    press(page, "Change")
    page.get_by_role("button", name="Change").click()
    expect(page.locator(".accepted")).to_contain_text("is now technician")
    assert served.accounts.check_password("other", PASSWORD, "here").role == "technician"


def test_a_token_outlasts_reload_and_a_second_token(served):
    page = served.page("statistician")
    page.click("text=Make my token")
    expect(page.locator(".accepted")).to_be_visible()
    address = page.inner_text("#python-line").split('"')[1]
    page.reload()
    assert address in page.inner_text("#python-line")
    page.goto("/studies/s/downloads")
    page.click("text=Make my token")
    expect(page.locator("summary", has_text="Tokens in use")).to_have_text("Tokens in use: 2")
    assert served.browser.new_context().request.get(address).ok
