import pytest

RUNAWAY = r"(a|aa)+$"


@pytest.mark.parametrize(
    ("setting", "config"),
    [("cache.ignore", {"cache": {"ignore": [RUNAWAY]}}), ("redact", {"redact": [{"pattern": RUNAWAY}]})],
)
def test_a_runaway_pattern_in_the_config_is_named(project, setting, config):
    project.configure(**config)
    project.task("kind", "good", input={"message": "a" * 80 + "!"})
    done = project.cli("run")
    assert done.code == 2 and f"The {setting} pattern /{RUNAWAY}/ took over 1 s" in done.err
