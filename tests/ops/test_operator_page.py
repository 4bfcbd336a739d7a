from operator_page import PAGE, current_page


def test_the_page_is_current():
    assert PAGE.read_text("utf-8") == current_page(), "run tools/operator_table"
