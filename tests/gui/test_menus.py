import re

from PyQt6.QtWidgets import QMenu

from tests.gui.driver import make_small_workspace


def test_mnemonics_are_unique_within_each_menu(launch_window):
    window = launch_window(make_small_workspace()).window
    for menu in (window.menuBar(), *window.findChildren(QMenu)):
        texts = [action.text().replace("&&", "").lower() for action in menu.actions()]
        mnemonics = [letter for text in texts for letter in re.findall(r"&(.)", text)]
        assert len(mnemonics) == len(set(mnemonics)), texts
