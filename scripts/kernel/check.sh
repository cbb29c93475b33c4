#!/usr/bin/env bash
# On the machine that boot.sh starts: the limits under a delegated cgroup, then the sandbox's tests.
# Usage: check.sh BINARY TEST-BINARY
set -euo pipefail
uname -sr
install "$1" /scratch/harness
cd /scratch

# As systemd delegates a subtree. The tests' user with no passwd entry has the same id.
user=54321
subtree=/sys/fs/cgroup/user
mkdir -p $subtree/job
for level in /sys/fs/cgroup $subtree; do echo '+pids +memory' >"$level/cgroup.subtree_control"; done
echo $$ >$subtree/job/cgroup.procs
install -d -o $user work
chown $user $subtree $subtree/cgroup.procs

# Each must end with the limit's name, and leave no cgroup.
ends_with() {
  local output status=0
  output=$(cd work && setpriv --reuid $user --regid $user --clear-groups \
    ../harness sandbox --policy ../policy.yaml --backend "$1" -- sh -c "$3" 2>&1) || status=$?
  if [[ $status != 137 || $output != *"limits.$2"* ]] || compgen -G "$subtree/harness-*"; then
    echo "$1: \`$3\` ended with $status: $output"
    exit 1
  fi
  echo "$1: the cgroup holds limits.$2"
}
echo 'version: 1
filesystem_policy: {read_only: [/usr, /bin, /lib, /lib64, /etc], include_workdir: true}
limits: {processes: 20, memory_mb: 48}' >policy.yaml
for backend in namespaces landlock; do
  # The folder is in memory that no process maps, which only a cgroup counts.
  ends_with $backend memory_mb 'head -c 200000000 /dev/zero >ballast'
  rm work/ballast
  # shellcheck disable=SC2016
  ends_with $backend processes 'for _ in $(seq 60); do sleep 60 & done; wait'
done

TEST_BINARY=/scratch/harness "$2" sandbox::
