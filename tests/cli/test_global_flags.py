"""`--json` and `--debug` are assay's own before `--`, and only there."""


def test_a_flag_after_the_dashes_is_a_value(project):
    asked = project.assay("research ask -- --json")
    assert (asked.code, asked.out.split()[1], asked.err) == (0, "--json", "")
    refused = project.assay("record -- no-such-program --json --debug")
    assert (refused.code, refused.out, refused.err) == (2, "", "Error: There is no program no-such-program to run.\n")


def test_a_flag_before_the_command_holds_with_dashes_too(project):
    assert project.assay("--json research ask -- --why?").json["headline"] == "--why?"
