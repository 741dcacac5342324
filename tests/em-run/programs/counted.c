/* Functions that are entered in every way, and lines that run or do not, for clang to count too. */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((weak)) void settle(void);

static jmp_buf escape;

static inline __attribute__((always_inline)) int twice(int value)
{
    return 2 * value;
}

static int fib(int n)
{
    if (n < 2)
        return n;
    return fib(n - 1) + fib(n - 2);
}

int never_called(int value)
{
    while (value > 10)
        value /= 2;
    return value;
}

static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static int classify(int value)
{
    switch (value % 4) {
    case 0:
        return twice(value);
    case 1:
        value++;
        break;
    case 7:
        value = never_called(value);
        break;
    default:
        if (value < 0) {
            puts("negative");
            goto out;
        } else if (value == 39998) {
            value = 1;
        }
    }
    value += 3;
out:
    return value;
}

static void jump(int value)
{
    if (value)
        longjmp(escape, 1);
    puts("stayed");
}

static void *work(void *result)
{
    for (int i = 0; i < 40000; i++) {
        i == 20000 && settle ? settle() : (void)0; /* one line, which native code runs too */
        *(int *)result ^= classify(i);
    }
    return NULL;
}

static void leave(int status)
{
    exit(status);
}

int main(void)
{
    int values[100], results[3] = {0};
    for (int i = 0; i < 100; i++)
        values[i] = twice(i * 37 % 101);
    qsort(values, 100, sizeof *values, compare);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, work, &results[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    if (!setjmp(escape))
        jump(1);
    printf("%d %d %d\n", fib(20), values[50], results[2]);
    leave(0);
}
