package org.apache.spark.lookalike;

import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;

/** What costs the watchdog most: a quiet JVM with an executor's threads, which it keeps dumping. */
public class IdleExecutor {
    public static void main(String[] arguments) throws Exception {
        var pool = Executors.newFixedThreadPool(40, work -> new Thread(work, "Executor task launch worker"));
        ((ThreadPoolExecutor) pool).prestartAllCoreThreads();
        Thread.sleep(Long.MAX_VALUE);
    }
}
