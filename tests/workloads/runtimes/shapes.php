<?php
// Calls the function that the first argument names, with the number that the second gives.
// With a third argument it waits for a line of input before that, and for another after it.

function now() {
    $used = getrusage();
    return 1e3 * ($used["ru_utime.tv_sec"] + $used["ru_stime.tv_sec"]) + ($used["ru_utime.tv_usec"] + $used["ru_stime.tv_usec"]) / 1e3;
}

function spin($ms) {
    for ($end = now() + $ms; now() < $end;)
        for ($i = 0, $x = 1; $i < 20000; $i++) $x = $x * 31 & 0xffff;
    return $x;
}

function recurse($depth) {
    return $depth == 1 ? spin(500) : recurse($depth - 1);
}

function nap($ms) {
    echo "asleep\n";
    usleep($ms * 1000);
}

function touch_pages($times) {
    for ($kept = []; count($kept) < $times;) $kept[] = str_repeat("x", 100 * 4096);
}

function callback($ms) {
    array_map(function () use ($ms) { spin($ms); }, [1]);
}

function pause($word) {
    if ($GLOBALS["argc"] > 3) {
        echo "$word\n";
        fgets(STDIN);
    }
}

pause("ready");
($argv[1] == "touch" ? "touch_pages" : $argv[1])((int) $argv[2]);
pause("done");
