// Mono's side of bench/events.sh. Prints the nanoseconds for each call of Step, in the best round.
using System;
using System.Diagnostics;
using System.Globalization;
using System.Runtime.CompilerServices;

static class Calls
{
    const int Rounds = 9, Count = 5000000;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Step(int x)
    {
        return x * 3 + 1;
    }

    static void Main()
    {
        double least = double.MaxValue;
        for (int round = 0; round < Rounds; round++) {
            var watch = Stopwatch.StartNew();
            for (int i = 0; i < Count; i++)
                Step(i);
            least = Math.Min(least, watch.Elapsed.TotalMilliseconds * 1e6 / Count);
        }
        Console.WriteLine(least.ToString("F3", CultureInfo.InvariantCulture));
    }
}
