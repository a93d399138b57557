dist_bin_SCRIPTS = tools/check-hosts/weft-check-hosts
