# Runs first in the sandbox, given the seconds allowed, the files to leave out of its archive, and the command.
# The home and /tmp are in memory, at a fixed size. They come from one archive, and go into another afterwards.
seconds=$1 left_out=$2
shift 2
ulimit -c 0 -f 524288
command -p tar -xpf /run/before.tar -C / 2>/dev/null
command -p cp -r --remove-destination --preserve=timestamps /run/planted/. ~ || exit

# 64 MB a file, output included; 4 GB of memory a process; 4,096 processes.
limited='ulimit -f 65536 -d 4194304 -u 4096 2>/dev/null; cd ~/project 2>/dev/null; exec "$@"'
command -p timeout --foreground -s KILL "$seconds" "$BASH" -c "$limited" bash "$@"
code=$?

exec >/dev/null 2>&1
[ -e /run/after.tar ] &&
    printf %s "$left_out" | command -p tar -cf /run/after.tar -C / --anchored --no-wildcards -X - home/user tmp
exit $code
