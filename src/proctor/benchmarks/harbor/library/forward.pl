# Runs in a container, and passes connections from its loopback to the gateway's socket file.
# It goes into the background once the gateway has answered it, and fails if the gateway does not.
# It is Perl with no modules, since every Debian and Ubuntu image has that much.
my ($path, $port) = @ARGV;
my ($UNIX, $INET, $STREAM) = (1, 2, 1);

sub gateway {
    socket(my $gateway, $UNIX, $STREAM, 0) or die "$!\n";
    connect($gateway, pack("S Z108", $UNIX, $path)) or die "$path: $!\n";
    return $gateway;
}

sub copy {
    my ($source, $target) = @_;
    select $target;
    $| = 1;
    my $data;
    while (sysread($source, $data, 65536)) {
        print $data or last;
    }
    shutdown($source, 2);
    shutdown($target, 2);
    exit;
}

close gateway();
socket(my $listener, $INET, $STREAM, 0) or die "$!\n";
bind($listener, pack("S n C4 x8", $INET, $port, 127, 0, 0, 1)) or die "port $port: $!\n";
listen($listener, 128) or die "$!\n";
exit if fork;
setpgrp;
open STDOUT, ">", "/dev/null";
open STDERR, ">", "/dev/null";
$SIG{CHLD} = $SIG{PIPE} = "IGNORE";
while (1) {
    accept(my $client, $listener) or next;
    next if fork // 1;
    my $gateway = gateway();
    copy($client, $gateway) if fork;
    copy($gateway, $client);
}
