# What a command gets when no policy is named. A policy with no filesystem_policy gets this one.
version: 1
filesystem_policy:
  # The system's programs, their libraries and their settings.
  read_only: [/usr, /bin, /sbin, /lib, /lib64, /etc]
  # The sandbox's /tmp is its own.
  read_write: [/tmp, /dev/null]
  include_workdir: true
