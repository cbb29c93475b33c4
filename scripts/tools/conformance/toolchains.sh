#!/usr/bin/env bash
# Clients that must work behind the proxy. Node 20's fetch ignores the proxy variables, and Python
# verifies certificates strictly from 3.13. curl, git, Java and Maven are the system's.
micromamba create --quiet --yes --prefix "$PWD/env" --override-channels --channel conda-forge \
  go-nocgo=1.26.3 gh=2.102.0 nodejs=20 python=3.13 pip
micromamba create --quiet --yes --prefix "$PWD/ruby" --override-channels --channel conda-forge ruby=3.4
PATH=$PWD/env/bin:$PATH

# Real projects' test suites, from their published sources. Each folder's `counts` runs one, and
# prints how many tests passed and failed.
mkdir suites
cd suites || exit
pip install --quiet --root-user-action ignore pytest ptyprocess==0.7.0 psutil setuptools

python_suite() {
  pip download --quiet --no-deps --no-binary :all: --no-build-isolation "$1==$2"
  tar xzf "$1-$2.tar.gz"
  rm "$1-$2.tar.gz"
  echo "timeout 120 python -m pytest -q -p no:cacheprovider $3 | tail -n 1 | grep -oE '[0-9]+ (passed|failed|skipped|error)'" >"$1-$2/counts"
}
# Terminals, and then processes with their semaphores. The tests that are left out fail or hang on
# a busy machine, outside a sandbox too, or make a set-user-ID file.
python_suite pexpect 4.9.0 "$(echo tests/test_{winsize,log,constructor,filedescriptor,dotall,ctrl_chars}.py)"
python_suite billiard 4.2.1 "t/unit -k 'not test_pool and not test_set_pdeathsig'"

tar xzf "$(npm pack --silent minimist@1.2.8)"
rm ./*.tgz
mv package minimist-1.2.8
echo '{}' >minimist-1.2.8/package.json
npm install --silent --ignore-scripts --prefix minimist-1.2.8 tape@5
cat >minimist-1.2.8/counts <<'END'
node node_modules/tape/bin/tape 'test/*.js' | sed -nE 's/^# (pass|fail) +([0-9]+)/\2 \1ed/p'
END
