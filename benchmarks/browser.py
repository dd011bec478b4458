"""Chromium without a window, for the benchmarks and the tests."""

import shutil
from importlib.util import find_spec
from typing import Any

_FLAGS = ("--headless", "--no-sandbox", "--disable-background-networking", "--disable-dev-shm-usage")
UNTIL_IDLE = """
const [done] = arguments;
const look = () => (document.body.ariaBusy === "false" ? done() : setTimeout(look, 20));
look();
"""
"""A script that ends once every part of the live page is up to date."""


def is_installed() -> bool:
    return bool(shutil.which("chromedriver") and find_spec("selenium"))


def chromium() -> Any:
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    for flag in _FLAGS:
        options.add_argument(flag)
    options.binary_location = shutil.which("chromium") or ""
    driver = shutil.which("chromedriver")
    assert driver, "chromedriver is not installed"
    browser = webdriver.Chrome(options, webdriver.ChromeService(driver))
    browser.set_script_timeout(110)
    return browser


def resize(browser: Any, width: int, height: int = 860) -> None:
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
