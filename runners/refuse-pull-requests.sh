#!/bin/bash
# The runner calls this before each job. A fork can edit the workflow in its pull request, so the
# runner itself takes only events that need write access to the repository.
case "${GITHUB_EVENT_NAME:-}" in
  push | schedule | workflow_dispatch) exit 0 ;;
esac
echo "This runner takes no job from the event '${GITHUB_EVENT_NAME:-}'." >&2

# Steps marked `if: always()` run even after a failed hook, so the job's process has to end:
# https://github.com/actions/runner/issues/2811
if [ "$(cat "/proc/$PPID/comm")" = Runner.Worker ]; then
  kill -KILL "$PPID"
fi
exit 1
