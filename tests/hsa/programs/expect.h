#pragma once
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition) \
  ((condition) ? (void)0 : (printf("%s:%d: not so: %s\n", __FILE__, __LINE__, #condition), exit(1)))
