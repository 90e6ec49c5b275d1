# The functions that the guest's jobs call.
mkdir /opt/bin
/usr/bin/busybox --install -s /opt/bin
export HOME=/root PATH=/usr/bin:/opt/bin:/opt/board

# It was built against Debian 12's libraries.
coretrail() {
	libraries=/opt/build/root/lib/aarch64-linux-gnu
	$libraries/ld-linux-aarch64.so.1 --library-path $libraries:/opt/build/root/usr/lib/aarch64-linux-gnu \
		/opt/build/coretrail "$@"
}

# perf reads this several times for each recording, and the kernel takes most of the board's time to print it.
cat /proc/kallsyms >/opt/kallsyms
mount --bind /opt/kallsyms /proc/kallsyms

# Linux drops trace, and leaves no record of it, when one CPU stops the sink just as another starts or stops.
attempt() {
	rm -rf ./*
	ln -s /opt/board/app /opt/board/jit .
	echo "$2" >command
	devmem "$MAILBOX" 32 "$1"
	(eval "$2") >messages 2>&1
	echo $? >status
	devmem "$MAILBOX" 32 0
	[ "$(devmem $((MAILBOX + 4)) 32)" = 0x00000000 ]
}

# usage: record NUMBER COMMAND AFTERWARDS
record() (
	mkdir "/tmp/$1"
	cd "/tmp/$1"
	attempt "$@" || attempt "$@" || attempt "$@" || attempt "$@" || touch dropped
	eval "$3" >>messages 2>&1
	for data in *.data *.data.[0-9]*; do
		[ -s "$data" ] || continue
		archive=$(echo "$data" | sed 's/^perf.data/capture/; s/\.data$//').tar
		coretrail archive -i "$data" -o "$archive" >>messages 2>&1
	done
	rm app jit
	chmod -R a+rX .
	cp -r . "/mnt/$1"
	rm -r "/tmp/$1"
)

finish() {
	touch /mnt/finished
}
