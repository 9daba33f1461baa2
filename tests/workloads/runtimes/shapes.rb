# Calls the method that the first argument names, with the number that the second gives.
# With a third argument it waits for a line of input before that, and for another after it.

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

module Shapes
  def self.spin(ms)
    stop = now + ms / 1000.0
    while now < stop
      i = 0
      i += 1 while i < 5000
    end
  end

  def self.recurse(depth) = depth == 1 ? spin(500) : recurse(depth - 1)

  def self.nap(ms)
    puts "asleep"
    sleep(ms / 1000.0)
  end

  def self.touch(times, kept = [])
    kept << "x" * (100 * 4096) while kept.size < times
  end

  def self.replace(times)
    times.times do |number|
      eval(format("def self.made_%02d = spin(20)", number))
      send(format("made_%02d", number))
      singleton_class.remove_method(format("made_%02d", number))
      GC.start
    end
  end

  def self.blocks(ms) = Thread.new { [1, 2].sort_by { spin(ms / 2); 0 } }.join
end

def pause(word)
  return unless ARGV[2]

  puts word
  $stdin.gets
end

$stdout.sync = true
pause("ready")
Shapes.send(ARGV[0], ARGV[1].to_i)
pause("done")
