/* The inner loop has no poll, and one pass of it is nearly the period of the outer loop's. */
#include "settle.h"

enum { ROWS = 500000, COLUMNS = 2000 };

unsigned row[COLUMNS];

int main(void)
{
    for (unsigned y = 0; y < ROWS; y++) {
        for (unsigned x = 0; x < COLUMNS; x++)
            row[x] = row[x] * 3 + y;
        if (y == 100)
            settle();
    }
}
