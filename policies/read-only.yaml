# For agents that only read: no compiler, interpreter, package manager or network client.
version: 1
filesystem_policy:
  read_only: [/usr, /bin, /sbin, /lib, /lib64, /etc]
  read_write: [/tmp, /dev/null]
process:
  # A name that is not installed is passed over.
  binaries: [
    # The shell tool.
    sh, bash, env, xargs, timeout, sleep, test, "[", "true", "false", echo, printf, expr, seq, which,
    # History.
    git,
    # Searching.
    grep, egrep, fgrep, rg, find, fd, fdfind,
    # Looking at files.
    ls, cat, head, tail, wc, stat, du, file, tree, nl, od, diff, cmp, sha256sum, base64,
    pwd, basename, dirname, realpath, readlink, date, id, uname, printenv,
    # Shaping text.
    sed, awk, cut, sort, uniq, tr, comm, paste, tac, jq,
    # Notes and the result file.
    mkdir, mktemp, touch, tee, cp, mv, rm,
  ]
