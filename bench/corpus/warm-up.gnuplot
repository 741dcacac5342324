# Plots the curves that bench/corpus.sh left in `folder` for each of `names`.
labels = "native mcjit-O0 lli orc-lazy opt-lli warm em-run"
titles = "'native -O2' 'lli -O0 (MCJIT)' lli 'lli (lazy ORC)' 'opt -O2, then lli' 'em-run --load' em-run"
colours = "#999999 #cc79a7 #e69f00 #8c6d31 #d55e00 #009e73 #0072b2"
columns = words(names) > 1 ? 2 : 1
rows = words(names) / columns + 1

set terminal pngcairo size 560 * columns, 270 * rows font "DejaVu Sans,10"
set output folder . "/warm-up.png"
set multiplot layout rows, columns
set border 3 linecolor "#666666"
set tics nomirror
set grid ytics linecolor "#dddddd" linetype 1
set xlabel "seconds from the start"
set ylabel "speed (native -O2 = 1)"
set yrange [0:]
set xrange [0:]
unset key

curve(name, i) = sprintf("< cat '%s/%s.%s.curve' 2>/dev/null || echo 0 0", folder, name, word(labels, i))
width(i) = i > 5 ? 2.2 : 1.2
do for [name in names] {
    set title name
    plot for [i = 1:words(labels)] curve(name, i) with lines linewidth width(i) linecolor rgb word(colours, i)
}

unset title; unset border; unset tics; unset grid; unset xlabel; unset ylabel
set key center center reverse Left
plot [0:1] [0:1] for [i = words(labels):1:-1] -1 with lines linewidth width(i) \
    linecolor rgb word(colours, i) title word(titles, i)
unset multiplot
