#!/usr/bin/env bash
# Stands in for the compiler of the first-use builds. It adds the sanitizers, and turns warnings into
# errors everywhere but in other projects' headers.
arguments=()
for argument in "$@"; do
  case $argument in
    -w | -O2) ;;
    -I*/share/opscope/src) arguments+=("$argument") ;;
    -I*) arguments+=(-isystem "${argument#-I}") ;;
    *) arguments+=("$argument") ;;
  esac
done
exec clang++ -g1 -Qunused-arguments -Wall -Wextra -Wno-missing-field-initializers -Werror \
  -fsanitize=address,undefined -fno-sanitize-recover=all "${arguments[@]}"
