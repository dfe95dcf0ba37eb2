from leakmatrix import console


def test_text_commands_neither_the_terminal_nor_the_workflow(capsys, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    console.say("[red]:smile:\x1b[2J\x07\n ::error::x\r##[error]y")
    assert capsys.readouterr().err == "[red]:smile:\n : :error::x## [error]y\n"


def test_a_log_gets_a_line_for_each_change(capsys):
    with console.Progress(2) as progress:
        with progress.task("cell") as status:
            status("building")
        progress.done("cell", "clean")
    assert capsys.readouterr().err == "  cell: building\n[1/2] cell: clean\n"
