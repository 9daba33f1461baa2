function hotLoop(state) {
  for (let turn = 0; turn < 1e6; turn++) state = (state * 31 + turn) | 0;
  return state;
}

const start = process.cpuUsage();
let state = 1;
while (process.cpuUsage(start).user < 400e3) state = hotLoop(state);
