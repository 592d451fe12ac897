"""Devices, allocations, streams, events, modules and graphs, over any back end and free of C types.

device = Device(gpu, "cpu")
function = Module(device, code_object).function("scale")
y = device.allocate(4 * n)
device.null_stream.submit(function.launch(groups, block, function.pack([...])))
device.synchronize()
"""
