# One point for each row of advantage.tsv: a figure that has a goal and a peer.
set terminal pngcairo size 900,560 font "sans,10" noenhanced
set output "advantage.png"
set datafile separator "\t"
set title "libem beside its peers: each point is one measurement with a goal"
set xlabel "Advantage (above 1, libem is ahead)"
set logscale x
set xtics (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
set yrange [*:*] reverse
set offsets graph 0.03, graph 0.03, 0.7, 0.7
set grid xtics ytics
set key bottom right box opaque
set arrow from 1, graph 0 to 1, graph 1 nohead
plot "advantage.tsv" using ($4 == 1 ? $3 : NaN):1:ytic(2) title "goal met" pt 7 lc rgb "#402a7ab0", \
     "" using ($4 == 1 ? NaN : $3):1 title "goal missed" pt 2 lw 2 lc rgb "#d1495b"
