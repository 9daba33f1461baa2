# Spends ROUNDS times 100 ms of CPU time in `spin`: 60% under `six`, 30% under `three`, 10% under `one`.

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

class Work
  # What one function takes too long, the next makes up for.
  attr_writer :stop

  def self.spin(x, i = 0) x = (x * 31 + i) & 0xffff while (i += 1) < 20_000; x end # in spin

  def six(x)
    @stop += 0.06
    x = Work.spin(x) while now < @stop # in six
  end

  def three(x)
    @stop += 0.03
    x = Work.spin(x) while now < @stop # in three
  end

  def one(x)
    @stop += 0.01
    x = Work.spin(x) while now < @stop # in one
  end
end

def main(rounds)
  work = Work.new
  puts "ready"
  $stdout.flush
  work.stop = now
  (0...rounds).each do |x|
    work.six(x)
    work.three(x)
    work.one(x)
  end
end

main(ARGV[0].to_i)
