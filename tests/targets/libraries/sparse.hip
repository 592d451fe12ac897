#include "files.h"

#include <rocsparse/rocsparse.h>

int main(int, char **arguments) {
  std::string folder = arguments[1];
  DeviceArray<int> starts(folder + "/starts"), columns(folder + "/columns");
  DeviceArray<double> values(folder + "/values"), x(folder + "/x");
  const int rows = starts.size - 1;
  const double alpha = 2, beta = -0.5;
  const auto as_is = rocsparse_operation_none;
  rocsparse_handle handle;
  rocsparse_mat_descr matrix;
  rocsparse_mat_info analysis;
  CHECK(rocsparse_create_handle(&handle));
  CHECK(rocsparse_create_mat_descr(&matrix));
  CHECK(rocsparse_create_mat_info(&analysis));
  CHECK(rocsparse_dcsrmv_analysis(handle, as_is, rows, x.size, values.size, matrix, values.data,
                                  starts.data, columns.data, analysis));
  // With an analysis, the library runs another kernel.
  for (bool adaptive : {false, true}) {
    DeviceArray<double> y(folder + "/y");
    CHECK(rocsparse_dcsrmv(handle, as_is, rows, x.size, values.size, &alpha, matrix, values.data,
                           starts.data, columns.data, adaptive ? analysis : nullptr, x.data, &beta,
                           y.data));
    y.save(folder + (adaptive ? "/adaptive" : "/general"));
  }
}
