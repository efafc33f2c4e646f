/* Leaves out the debug information of a compiler's own libraries, where those are linked statically. */
SECTIONS { /DISCARD/ : { *libstdc++.a:*(.debug_*) *libgcc*.a:*(.debug_*) } } INSERT AFTER .comment;
