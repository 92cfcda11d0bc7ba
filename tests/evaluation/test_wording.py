from tracegrade.evaluation.wording import dollars, number


def test_small_amounts_are_plain_decimals():
    amounts = [0, 0.000099, 0.0123, 0.5, 1234.5]
    assert list(map(dollars, amounts)) == ["$0.00", "$0.000099", "$0.012", "$0.50", "$1,234.50"]
    assert number(0.000031, signed=True) == "+0.000031"


def test_one_failure_in_many_does_not_read_as_none():
    assert (number(0.99999), number(1.0)) == ("0.999", "1.000")
