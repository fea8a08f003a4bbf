<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>initialize</artifactId><version>1</version><packaging>pom</packaging>
  <!-- What the cluster set-up tool needs beyond the broker's jars. -->
  <dependencies>
    <dependency>
      <groupId>org.apache.distributedlog</groupId><artifactId>distributedlog-core</artifactId><version>4.17.3</version>
      <exclusions>
        <exclusion><groupId>org.apache.bookkeeper</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.apache.zookeeper</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
