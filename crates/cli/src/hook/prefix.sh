#!/bin/sh
# Claude Code gives this each command line. It runs it behind keyfold's redactor.
case $1 in
  *'pwd -P >|'*) ;;
  # Its hooks and MCP servers come this way too, and what they say to it is not to be changed.
  *) if [ -n "${CLAUDE_PROJECT_DIR-}" ]; then exec /bin/sh -c "$1"; fi ;;
esac
shell=${CLAUDE_CODE_SHELL:-${SHELL-}}
case $shell in */bash | */zsh) ;; *) shell=bash ;; esac
case $1 in */snapshot-zsh-*) case $shell in *zsh) ;; *) shell=zsh ;; esac ;; esac
exec {keyfold} hook shell -- "$shell" -c "$1"
