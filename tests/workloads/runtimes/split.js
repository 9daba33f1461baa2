// Spends ROUNDS times 100 ms of CPU time in `spin`: 60% under `six`, 30% under `three`, 10% under `one`.

function now() {
  const used = process.cpuUsage();
  return (used.user + used.system) / 1000;
}

function spin(x) { for (let i = 0; i < 200000; i++) x = (Math.imul(x, 31) + i) & 0xffff; return x; } // in spin

// What one function takes too long, the next makes up for.
let end;

function six(x) {
  for (end += 60; now() < end; ) x = spin(x); // in six
  return x;
}

function three(x) {
  for (end += 30; now() < end; ) x = spin(x); // in three
  return x;
}

function one(x) {
  for (end += 10; now() < end; ) x = spin(x); // in one
  return x;
}

function main(rounds) {
  console.log("ready");
  end = now();
  for (let x = 0; x < rounds; x++) {
    process.exitCode = (six(x) + three(x) + one(x)) >> 20;
  }
}

main(Number(process.argv[2]));
