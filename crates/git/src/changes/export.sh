# shellcheck shell=sh
# Runs inside a sandbox, in a working tree that nobody trusts. Commits what was left uncommitted,
# and writes the new objects to a pack. Only plumbing is used, so that no hook can get in the way.
# Arguments: the output folder, the starting commit, `all` or `tracked`, and a commit message.
set -eu
out=$1 start=$2 files=$3 message=$4

git() { command git -c core.fsmonitor=false -c core.hooksPath=/dev/null "$@"; }

# A killed agent may have been in the middle of a command.
rm -f .git/index.lock
git add --update
if [ "$files" = all ]; then
    # Unlike `git add`, this passes over a nested repository.
    git ls-files -z --others --exclude-standard | git update-index --add -z --stdin
fi
tree=$(git write-tree)
head=$(git rev-parse --quiet --verify 'HEAD^{commit}') || head=$start
branch=$(git symbolic-ref --quiet HEAD) || branch=

if [ "$tree" != "$(git rev-parse "$head^{tree}")" ]; then
    merging=$(git rev-parse --quiet --verify MERGE_HEAD) || merging=
    head=$(git commit-tree --no-gpg-sign -p "$head" ${merging:+-p "$merging"} -m "$message" "$tree")
elif git merge-base --is-ancestor "$head" "$start" || [ "$head" = "$(head -n 1 "$out/known")" ]; then
    # The work may be on a branch that the agent then left.
    head=$start
    for other in $(git for-each-ref --sort=-committerdate --format='%(refname)' refs/heads); do
        if [ -n "$(git rev-list -n 1 "$other" --not "$start" --remotes)" ]; then
            head=$(git rev-parse "$other") branch=$other
            break
        fi
    done
fi

{ echo "$head"; echo --not; cat "$out/known"; } | git pack-objects --quiet --revs --stdout >"$out/pack"
echo "$head $branch" >"$out/head"
