# Names a Python of 3.8 or newer where the system's own is older. With "install", it may add the distribution's.
# Prints nothing if the system's will do. Exits with 3 if there is none.

recent() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null; }

name_one() {
    for minor in 13 12 11 10 9 8; do
        if path=$(command -v "python3.$minor") && recent "$path"; then
            echo "$1 $path"
            exit 0
        fi
    done
}

recent python3 && exit 0
name_one found
[ "$1" = install ] || exit 3
if command -v dnf >/dev/null; then
    dnf --assumeyes --quiet install python3.11 >&2
elif command -v zypper >/dev/null; then
    zypper --non-interactive --quiet install python311 >&2
fi
name_one installed
exit 3
