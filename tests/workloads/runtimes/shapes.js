// Calls the function that the first argument names, with the number that the second gives.
// With a third argument it waits for a line of input before that, and for another after it.

function now() {
  const used = process.cpuUsage();
  return (used.user + used.system) / 1000;
}

function spin(ms) {
  let x = 1;
  for (const end = now() + ms; now() < end; ) {
    for (let i = 0; i < 50000; i++) x = (Math.imul(x, 31) + i) & 0xffff;
  }
  return x;
}

function recurse(depth) {
  return depth === 1 ? spin(500) : recurse(depth - 1);
}

function nap(ms) {
  console.log("asleep");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

function touch(times) {
  for (const kept = []; kept.length < times; ) kept.push(Buffer.alloc(100 * 4096, "x"));
}

function replace(times) {
  for (let number = 0; number < times; number++) {
    const name = `made_${String(number).padStart(2, "0")}`;
    require("vm").compileFunction(`(function ${name}() { return spin(20) + 1; })()`, ["spin"])(spin);
    globalThis.gc();
  }
}

function inner(x) {
  return (x % 977) % 89; // in inner
}

function outer(x) {
  for (let i = 0; i < 100000; i++) x = inner(x + i); // in outer
  return x;
}

function inlined(ms) {
  for (const end = now() + ms; now() < end; ) process.exitCode = outer(1) >> 20;
}

function pause(word) {
  if (process.argv.length > 4) {
    console.log(word);
    require("fs").readSync(0, Buffer.alloc(1));
  }
}

pause("ready");
({ spin, recurse, nap, touch, replace, inlined })[process.argv[2]](Number(process.argv[3]));
pause("done");
