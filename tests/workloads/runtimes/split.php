<?php
// Spends ROUNDS times 100 ms of CPU time in `spin`: 60% under `six`, 30% under `three`, 10% under `one`.

namespace App;

function now() {
    $used = getrusage();
    return $used["ru_utime.tv_sec"] + $used["ru_stime.tv_sec"] + ($used["ru_utime.tv_usec"] + $used["ru_stime.tv_usec"]) / 1e6;
}

function spin($x) { for ($i = 0; $i < 100000; $i++) $x = ($x * 31 + $i) & 0xffff; return $x; } // in spin

class Work {
    // What one function takes too long, the next makes up for.
    public $end;

    function six($x) {
        for ($this->end += 0.06; now() < $this->end;)
            $x = spin($x); // in six
    }

    function three($x) {
        for ($this->end += 0.03; now() < $this->end;)
            $x = spin($x); // in three
    }

    function one($x) {
        for ($this->end += 0.01; now() < $this->end;)
            $x = spin($x); // in one
    }
}

function main($rounds) {
    $work = new Work();
    echo "ready\n";
    $work->end = now();
    for ($x = 0; $x < $rounds; $x++) {
        $work->six($x);
        $work->three($x);
        $work->one($x);
    }
}

main((int) ($argv[1] ?? $_GET["rounds"]));
