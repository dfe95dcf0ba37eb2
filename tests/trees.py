"""Make folders and git repositories, for the tests and the benchmarks."""

import subprocess


def git(folder, *arguments):
    settings = ["user.name=test", "user.email=test@example.org", "protocol.file.allow=always"]
    command = ["git", "-C", folder, *(f for s in settings for f in ("-c", s)), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def write(folder, files):
    """A text of None removes the file."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (folder / name).unlink()
        else:
            (folder / name).write_text(text)
    return folder
