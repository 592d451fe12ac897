// The argument chooses a mistake. Without one, the program is right.
#include <assert.h>
#include <stdio.h>

int main(int count, char **words) {
  char mistake = count > 1 ? words[1][0] : 0;
  int values[100] = {0}, *p = values, *unmapped = mistake == 'w' ? (int *)64 : NULL;
  int mapped = mistake == 's' ? 90 : 100;
#pragma omp target map(tofrom : p[0 : mapped]) is_device_ptr(unmapped)
  {
    for (int i = 0; i < 100; i++)
      p[i] = i;
    if (unmapped) *unmapped = 1;
    assert(mistake != 'a');
  }
  printf("%d\n", values[89]);
}
