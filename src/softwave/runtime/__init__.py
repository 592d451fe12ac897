"""Devices, allocations, streams, events, modules and graphs, over any back end and free of C types.

device = Device(gpu, Settings())
function = Module(device, code_object).function("scale")
y = device.memory.allocate(4 * n)
null_stream(device).submit(function.launch(groups, block, function.pack([...])))
device.synchronize()

Each line uses only those below it:

module, function, graph, capture, pool   what a program builds, and the commands that it submits
stream, commands                         HIP's rules of order; events; copies and fills
device                                   joins the next two lines to a back end
device_memory, streams                   allocation, and the progress of each queue
observers, observed_queue, site_probes   call the hooks of a device's observers
observer, packets, sites, memory         the plugin interface, and what its hooks are given
"""
