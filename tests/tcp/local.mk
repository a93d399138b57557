EXTRA_DIST += tests/support/netns.sh
