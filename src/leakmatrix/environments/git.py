from leakmatrix.environments.commits import check_out, commit_of, date_of, file_at, line_between

__all__ = ["check_out", "commit_of", "date_of", "file_at", "line_between"]
