from settings_page import PAGE_PATH, build_page, list_undocumented_keys


def test_every_key_has_a_docstring():
    assert list_undocumented_keys() == []


def test_page_is_current():
    assert PAGE_PATH.read_text(encoding="utf-8") == build_page(), "Run python tests/settings_page.py."
