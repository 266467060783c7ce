import pytest

from gpudoctor.diagnosis.catalog import builtin_rules
from gpudoctor.diagnosis.engine import diagnose
from tests.support.cases import from_example, staged

each_rule = pytest.mark.parametrize("rule", builtin_rules(), ids=lambda rule: rule.id)


@each_rule
def test_the_failing_example_is_found_and_its_fixes_cure_it(rule, tmp_path):
    with staged(from_example(rule.fails), tmp_path) as scene:
        findings = list(rule.check(scene))
        assert findings
        for found in findings:
            for fix in (fix for fix in found.fixes if fix.edits):
                assert fix.kind != "manual"
                left = diagnose(scene.edited(fix.edits), [rule]).errors
                assert found.message not in [error.message for error in left]


@each_rule
def test_the_passing_example_is_not(rule, tmp_path):
    with staged(from_example(rule.passes), tmp_path) as scene:
        diagnosis = diagnose(scene, [rule])
    assert diagnosis.findings == ()
    assert diagnosis.unchecked == ()


@each_rule
def test_it_has_a_page(rule):
    assert rule.title
    assert rule.explanation
